"""The HTTP API.

app.py       the routes
events.py    the route that takes events
answers.py   an answer as a response, rendered while it is sent
replies.py   JSON and errors as responses
server.py    listening, and stopping
connection.py  one client's connection, and its limits
access.py    who may ask or post
limits.py    the limits on bodies and queries
status.py    what /v1/streams and the dashboard are told of the daemon
choices.py   what the dashboard offers for a stream: tags' values, the clock and landmarks
examples.py  example input for a stream that has no events
openapi.py   what the OpenAPI document says beyond the routes' signatures
"""

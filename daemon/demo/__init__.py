"""`trodden demo`: a made-up town whose devices publish over real MQTT."""

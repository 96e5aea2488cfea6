#!/bin/sh
# Usage: start.sh ADDRESS PORT. Runs Mosquitto with its data in the current folder, and passwords from the environment.
set -eu
umask 077
here=$(dirname "$0")

printf 'trodden:%s\ndevices:%s\n' "${TRODDEN_MQTT_PASSWORD:?}" "${DEVICES_MQTT_PASSWORD:?}" >passwords
mosquitto_passwd -U passwords
cat "$here/acl" >acl # Mosquitto wants to own it
cat - "$here/mosquitto.conf" >running.conf <<END
listener $2 $1
user $(id -un)
persistence_location $PWD/
password_file $PWD/passwords
acl_file $PWD/acl
END
exec mosquitto -c running.conf

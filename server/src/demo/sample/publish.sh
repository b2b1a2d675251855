#!/bin/sh
# Publishes a version. Running it twice publishes twice.
echo "published $1" >>releases.log
echo "waiting for the mirrors"
sleep 120

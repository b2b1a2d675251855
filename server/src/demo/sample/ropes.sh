#!/bin/sh
# Prints how many pitches a route of $1 metres takes with a rope of $2 metres.
route=$1
rope=$2
echo $((route / rope))

#!/bin/sh
failed=0

check() {
  got=$(sh ropes.sh "$1" "$2")
  if [ "$got" != "$3" ]; then
    echo "FAIL: $1 m on a $2 m rope takes $3 pitches, not $got"
    failed=1
  fi
}

check 120 60 2
check 130 60 3
check 0 60 0

[ "$failed" = 0 ] && echo "all tests pass"

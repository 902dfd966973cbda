#!/bin/bash
# The calls of agent.sh without starting curl, so that most of a case's time is the runner's.
set -e
address=${OPENAI_BASE_URL#http://}
host=${address%%/*}
text=$1
for _ in 1 2; do
  body="{\"model\":\"mock\",\"messages\":[{\"role\":\"user\",\"content\":\"$text\"}]}"
  exec 3<>"/dev/tcp/${host%:*}/${host#*:}"
  printf '%s\r\n' "POST /${address#*/}/chat/completions HTTP/1.1" "host: $host" "connection: close" \
    "authorization: Bearer $OPENAI_API_KEY" "content-type: application/json" "content-length: ${#body}" "" >&3
  printf %s "$body" >&3
  read -r -N 65536 -u 3 reply || true # fails at the end of the reply
  text=${reply#*\"content\":*\"}
  text=${text%%\"*}
done
echo "$text"

#!/bin/sh
# Two model calls with curl; the second carries the reply to the first.
set -e
text=$1
for _ in 1 2; do
  reply=$(curl --silent --show-error --fail "$OPENAI_BASE_URL/chat/completions" \
    --header "authorization: Bearer $OPENAI_API_KEY" --header "content-type: application/json" \
    --data "{\"model\":\"mock\",\"messages\":[{\"role\":\"user\",\"content\":\"$text\"}]}")
  text=${reply#*\"content\":\"}
  text=${text%%\"*}
done
echo "$text"

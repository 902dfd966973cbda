command: ["${python}", -S, "${project}/agent.py", "${prompt}"]
env: {TONE: plain}
sources: [agent.py]
tools: {load: file_read, save: file_write}
routes: {notes: "^Be "}
normalize: [{pattern: 'build-[0-9a-f]{8}\.log', replace: build.log}]
ignore_fields: [seed]
ignore_results: [clock]
ignore_changes: ["*.log"]
side_calls: [You are a title generator]

command: ["${python}", -S, "${project}/agent.py"]
sources: [agent.py]

kind: AgentManifest
spec:
  permissions:
    filesystem:
    - {action: "fs:read", path: "${workspace}/**"}
    - {action: "fs:write", path: "${workspace}/*.txt"}
    executables: [{binary: "python*"}]

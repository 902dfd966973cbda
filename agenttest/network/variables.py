"""The variables that fit an agent to the case's network."""

from pathlib import Path

PROXY_VARIABLES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "http_proxy", "https_proxy", "all_proxy")
TELEMETRY_OFF = {
    **dict.fromkeys(("DO_NOT_TRACK", "OPENAI_AGENTS_DISABLE_TRACING", "HF_HUB_DISABLE_TELEMETRY"), "1"),
    **dict.fromkeys(("NEXT_TELEMETRY_DISABLED", "MASTRA_TELEMETRY_DISABLED", "LANGGRAPH_CLI_NO_ANALYTICS"), "1"),
    **dict.fromkeys(("DEEPEVAL_TELEMETRY_OPT_OUT", "PIP_DISABLE_PIP_VERSION_CHECK", "NO_UPDATE_NOTIFIER"), "1"),
    **dict.fromkeys(("OTEL_SDK_DISABLED", "CREWAI_DISABLE_TELEMETRY", "RAGAS_DO_NOT_TRACK"), "true"),
    **dict.fromkeys(("LANGSMITH_TRACING", "LANGSMITH_TRACING_V2", "LANGCHAIN_TRACING_V2"), "false"),
    **dict.fromkeys(("CREWAI_TRACING_ENABLED", "AGNO_TELEMETRY", "LOGFIRE_SEND_TO_LOGFIRE"), "false"),
    **dict.fromkeys(("LANGFUSE_TRACING_ENABLED", "npm_config_update_notifier"), "false"),
    **dict.fromkeys(("ANONYMIZED_TELEMETRY", "HAYSTACK_TELEMETRY_ENABLED", "MEM0_TELEMETRY"), "False"),
    "GRADIO_ANALYTICS_ENABLED": "False",
}
NODE_THROUGH_THE_PROXY = {"NODE_USE_ENV_PROXY": "1", "NODE_NO_WARNINGS": "1"}
"""Node 22's warning about the first holds a process id, which would enter tool results."""
CA_VARIABLES = (
    *("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "AWS_CA_BUNDLE", "GIT_SSL_CAINFO"),
    *("NODE_EXTRA_CA_CERTS", "HTTPLIB2_CA_CERTS", "PIP_CERT", "CARGO_HTTP_CAINFO", "DENO_CERT"),
)


def trusting(certificates: Path) -> dict[str, str]:
    return dict.fromkeys(CA_VARIABLES, str(certificates))


def through_the_proxy(gateway: str, exempt: str) -> dict[str, str]:
    """`exempt` lists the hosts that are reached directly."""
    proxies = {"HTTP_PROXY": gateway, "HTTPS_PROXY": gateway, "NO_PROXY": exempt}
    return proxies | {name.lower(): value for name, value in proxies.items()}

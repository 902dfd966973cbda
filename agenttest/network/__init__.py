"""The closed network: seeing and deciding each connection that an agent makes, and each write in the project."""

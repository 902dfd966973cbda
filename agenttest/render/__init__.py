"""Reports for people and CI servers: console, HTML, JUnit and GitHub."""

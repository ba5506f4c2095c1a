"""Steps that join statistics and storage, the Prefect flows around them, and the commands."""

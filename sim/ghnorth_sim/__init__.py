"""The greenhouse simulator. It reads no files and does not depend on controllers."""

# Increment when a change to the world, the tools or their text affects a score. Each built-in
# controller has a separate version.
PHYSICS_VERSION = 2

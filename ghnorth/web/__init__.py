"""The live page, which shows one run in the browser and lets the user intervene."""

---
version: 1
dependencies:
  python: meta/ee-requirements.txt

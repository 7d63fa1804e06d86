---
breaking_changes:
  - modules - a run is refused if a volume or port is attached under the name that ours would have, but lacks our mark.
    A blank one would take its place. Put the mark back as the message says, or detach it.

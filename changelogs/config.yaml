---
title: capo.infra
changes_file: changelog.yaml
changes_format: combined
changelog_nice_yaml: true
keep_fragments: false
notesdir: fragments
prelude_section_name: release_summary
prelude_section_title: Release Summary
trivial_section_name: trivial
use_fqcn: true
output:
  - file: CHANGELOG.md
    format: md
sections:
  - [major_changes, Major Changes]
  - [minor_changes, Minor Changes]
  - [breaking_changes, Breaking Changes / Porting Guide]
  - [deprecated_features, Deprecated Features]
  - [removed_features, Removed Features (previously deprecated)]
  - [security_fixes, Security Fixes]
  - [bugfixes, Bugfixes]
  - [known_issues, Known Issues]

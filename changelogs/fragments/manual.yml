---
minor_changes:
  - awx - has the templates ``capo adopt`` and ``capo bastion``.
  - docs - each job has a page of its own, and one page says what is protected against whom. The option reference is no longer
    shipped as files. ``ansible-doc`` prints it, and ``make docs`` builds it with the manual into a site.

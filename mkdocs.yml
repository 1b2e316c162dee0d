site_name: rmtjax
strict: true
theme:
  name: readthedocs
validation:
  omitted_files: warn
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            show_root_heading: true
            show_source: false
            show_submodules: false
            inherited_members: true
            filters: public
nav:
  - Which function?: index.md
  - Coming from other tools: coming-from.md
  - Components:
      - fitting.md
      - results.md
      - noise.md
      - estimators.md
      - plots.md
      - validation.md
  - Machine learning:
      - pipelines.md
      - networks.md
      - pytorch.md
      - networks-performance.md
  - Laws and tests:
      - laws.md
      - tests.md
      - planning.md
      - simulation.md
      - laws-validation.md
      - estimators-validation.md
  - Computing:
      - linear-algebra.md
      - performance.md
      - fit-performance.md
      - gpu.md
      - scaling.md
  - Interfaces:
      - command.md
      - files.md
      - service.md
      - interface-performance.md
  - reference.md
  - architecture.md

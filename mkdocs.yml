site_name: sparsa
site_description: Learns how to solve a sparse linear system, solves it, and checks the answer.
strict: true
theme:
  name: readthedocs
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
exclude_docs: __pycache__/
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [registry, framework, plugins]
          options:
            docstring_style: numpy
            # griffe does not derive the signature of a NamedTuple from its fields.
            docstring_options: {warn_unknown_params: false}
            filters: ["!^_"]
            merge_init_into_class: true
            preload_modules: [sparsa_registry]
            show_if_no_docstring: true
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
nav:
  - index.md
  - concepts.md
  - Linear systems:
      - solving.md
      - accuracy.md
      - files.md
      - sequences.md
      - adapters.md
      - routes.md
      - backends.md
  - Customising:
      - training.md
      - learning.md
      - plugins.md
      - own-problem.md
  - Servers:
      - allocation.md
      - allocation-live.md
  - Results:
      - performance.md
      - kuefler-chen.md
      - allocation-results.md
  - Reference:
      - reference.md
      - api.md
  - Development:
      - architecture.md
      - extending.md

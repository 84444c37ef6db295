site_name: rlhf_lab
site_description: Reinforcement learning from noisy feedback
use_directory_urls: false  # so that the pages also open from a folder
strict: true  # a broken link fails the build
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
hooks: [docs/hooks.py]
exclude_docs: |
  *.py
  __pycache__/
not_in_nav: source/

theme:
  name: material
  font: false  # no requests to other hosts
  features: [content.code.copy, navigation.sections, navigation.footer, search.highlight]
markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}  # GitHub's anchors

nav:
  - Home: index.md
  - getting-started.md
  - Compare methods: [sweeps.md, environments.md, gpu.md, benchmarks.md]
  - Your own labels: [own-data.md, data-formats.md, audit.md, rank.md, labelling.md]
  - Language: [chat.md, trl.md, language.md]
  - Methods: [methods.md, adaptive.md]
  - Reference: [config.md, api.md, architecture.md, extending.md, changelog.md]

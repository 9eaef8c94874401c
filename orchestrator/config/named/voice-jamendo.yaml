# Cross-validates `voice` on the corpus `jamendo`; see docs/vocal.md.
extends: voice
corpora: [jamendo]
tests: {jamendo: 4}
systems:
  voice:

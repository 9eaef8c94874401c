# Cross-validates `accurate` on the corpus `jamendo`; see docs/vocal.md.
extends: accurate
corpora: [jamendo]
tests: {jamendo: 4}
systems:
  accurate:

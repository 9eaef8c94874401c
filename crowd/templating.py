"""HTML rendering with Jinja."""

from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined


def render_template(package: str, name: str, /, **context: object) -> str:
    """Render `templates/<name>` of `package`, HTML-escaping every value in `context`."""
    return _get_environment(package).get_template(name).render(context)


@cache  # an environment caches its compiled templates
def _get_environment(package: str) -> Environment:
    return Environment(loader=PackageLoader(package), autoescape=True, undefined=StrictUndefined)

"""What the pipelines run inside the sandbox. It imports nothing else of the gateway's."""

import json
import sys
from importlib import import_module

EXTRAS = {"duckdb": "data", "sklearn": "ml", "joblib": "ml", "bandit": "review", "ruff": "review"}


def main() -> None:
    """Call the function that is named, with the JSON on stdin. The last line of the output is its result."""
    module, _, function = sys.argv[1].partition(".")
    try:
        result = getattr(import_module(f"{__name__}.{module}"), function)(**json.load(sys.stdin))
    except ModuleNotFoundError as error:
        extra = "ml" if module == "learning" else EXTRAS.get(str(error.name), "data")
        sys.exit(f"{error.name} is not installed. Install narthex[{extra}], in the sandbox's image if it has one.")
    except UnicodeDecodeError:
        sys.exit("The file is not in UTF-8. Save it again as that.")
    except Exception as error:
        sys.exit(str(error)[:1500])
    # Through text again, since JSON has no NaN.
    print("\n" + json.dumps(json.loads(json.dumps(result, default=str), parse_constant=lambda _: None)))

"""`python -m app.api.openapi` prints the OpenAPI document."""

import json
from pathlib import Path

from app.api import create_app
from app.settings import Settings

if __name__ == "__main__":
    print(json.dumps(create_app(Settings(Path("unused"))).openapi(), indent=2))

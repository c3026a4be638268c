"""Import FastAPI without building the models of the OpenAPI document, which a local run never asks for.

They are a tenth of the server's start. pydantic builds each when it is first used.
"""

from pydantic import BaseModel

BaseModel.model_config["defer_build"] = True
try:
    import fastapi  # noqa: F401
finally:
    del BaseModel.model_config["defer_build"]

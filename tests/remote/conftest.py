from tests.support.clouds import (  # noqa: F401
    azure_server,
    closed_port,
    cloud,
    gcs_server,
    loopback_only,
    web_server,
    writable_gcs_server,
)
from tests.support.s3 import s3_server  # noqa: F401
from tests.support.web import pauses, serve  # noqa: F401

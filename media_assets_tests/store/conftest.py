"""With $REAL_S3=PORT:KEY:SECRET, these tests use an S3 server that already runs on loopback, in place of the mock."""

import os

import pytest

if real := os.environ.get("REAL_S3"):
    port, key, secret = real.split(":")
    os.environ.update(
        AWS_ENDPOINT_URL=f"http://127.0.0.1:{int(port)}", AWS_ACCESS_KEY_ID=key, AWS_SECRET_ACCESS_KEY=secret
    )

    @pytest.fixture(scope="session")
    def s3():
        import s3fs

        return s3fs.S3FileSystem(use_listings_cache=False)

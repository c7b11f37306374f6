from media_assets_tests.sources.conftest import connections, permissions_apply, place

__all__ = ["connections", "permissions_apply", "place"]

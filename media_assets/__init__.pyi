from .errors import DecodeError as DecodeError
from .errors import MediaAssetsError as MediaAssetsError
from .media import images as images
from .store.item import Item as Item

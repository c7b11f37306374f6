from .errors import DecodeError as DecodeError
from .errors import MediaAssetsError as MediaAssetsError
from .media import audio as audio
from .media import images as images
from .media import pdf as pdf
from .media import video as video
from .media.samples import sample_folder as sample_folder
from .store.item import Item as Item

from . import audio as audio
from . import images as images
from . import pdf as pdf
from . import video as video

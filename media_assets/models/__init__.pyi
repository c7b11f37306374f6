from .chunking import chunks as chunks
from .pictures import ImageModel as ImageModel
from .pictures import image_embeddings as image_embeddings
from .speech import SpeechModel as SpeechModel
from .speech import transcripts as transcripts
from .texts import TextModel as TextModel
from .texts import text_embeddings as text_embeddings

"""A local folder and a prefix of a bucket, with one vocabulary."""

from media_assets_tests.support import Folder

RECORD = ".media-assets-export-"


class Place:
    def read(self):
        return {path: data for path, data in self.everything().items() if RECORD not in path}

    def records(self):
        return {path: data for path, data in self.everything().items() if RECORD in path}


class LocalPlace(Folder, Place):
    @property
    def url(self):
        return str(self.root)

    def everything(self):
        files = (file for file in self.root.rglob("*") if file.is_file())
        return {str(file.relative_to(self.root)): file.read_bytes() for file in files}


class BucketPlace(Place):
    def __init__(self, fs, url):
        self.fs, self.url = fs, url
        self.bucket, _, prefix = url.removeprefix("s3://").partition("/")
        self.prefix = f"{prefix}/"

    def call(self, method, path, **arguments):
        return self.fs.call_s3(method, Bucket=self.bucket, Key=self.prefix + path, **arguments)

    def write(self, files):
        for path, data in files.items():
            self.call("put_object", path, Body=data.encode() if isinstance(data, str) else data)

    def delete(self, *paths):
        for path in paths:
            self.call("delete_object", path)

    def move(self, old, new):
        self.write({new: self.fs.cat_file(f"{self.url}/{old}")})
        self.delete(old)

    def everything(self):
        start = len(f"{self.bucket}/{self.prefix}")
        return {key[start:]: self.fs.cat_file(key) for key in self.fs.find(self.url)}

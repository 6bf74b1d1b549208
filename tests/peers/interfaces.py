"""Other people's readers of what the tool writes. Each command works in the current folder and prints JSON."""

import json
import pathlib
import sys
from xml.etree import ElementTree


def dsse(envelope, pem):
    from cryptography.hazmat.primitives.serialization import load_pem_public_key
    from securesystemslib.dsse import Envelope
    from securesystemslib.exceptions import VerificationError
    from securesystemslib.signer import SSlibKey

    contents = json.loads(pathlib.Path(envelope).read_text())
    key = SSlibKey.from_crypto(load_pem_public_key(pathlib.Path(pem).read_bytes()), contents["signatures"][0]["keyid"])
    try:
        return bool(Envelope.from_dict(contents).verify([key], 1))
    except VerificationError:
        return False


def sigv4():
    """The Authorization header that botocore makes for each request that the mock saw."""
    from botocore.auth import SigV4Auth
    from botocore.awsrequest import AWSRequest
    from botocore.credentials import Credentials

    found = []
    for call in json.loads(pathlib.Path("calls.json").read_text()):
        headers = {name: value for name, value in call["headers"] if name.startswith("x-amz") or name == "content-type"}
        request = AWSRequest("POST", call["url"], headers, call["body"])
        request.context["timestamp"] = headers["x-amz-date"]
        signer = SigV4Auth(Credentials("dummy", "dummy", "dummy"), "rekognition", "eu-west-1")
        signature = signer.signature(signer.string_to_sign(request, signer.canonical_request(request)), request)
        signer._inject_signature_to_request(request, signature)
        found.append(request.headers["Authorization"])
    return found


def kubernetes(job):
    """Whether the Job passes the official schema, strictly, and whether it still does with a misspelt key."""
    import kubernetes_validate

    def passes(text):
        try:
            kubernetes_validate.validate(json.loads(text), "1.33", strict=True)
        except kubernetes_validate.ValidationError:
            return False
        return True

    text = pathlib.Path(job).read_text()
    return [passes(text), passes(text.replace("onExitCodes", "onExitCode"))]


def junit(path):
    return [case.find("failure") is not None for case in ElementTree.parse(path).iter("testcase")]


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))

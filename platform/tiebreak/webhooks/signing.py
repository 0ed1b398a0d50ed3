"""Secrets and signatures in the Standard Webhooks format."""

import hmac
import secrets
from base64 import b64decode, b64encode
from datetime import timedelta

from django.utils import timezone

from tiebreak.encryption import decrypt, is_readable
from tiebreak.webhooks.models import Webhook

MARKER = "whsec_"
# After a rotation both secrets sign for this long, so that the receiver can change over and miss nothing.
OVERLAP = timedelta(hours=24)


def new_secret() -> str:
    return MARKER + b64encode(secrets.token_bytes(32)).decode()


def signed_headers(webhook: Webhook, message_id: str, body: bytes) -> dict[str, str]:
    now, keys = timezone.now(), [webhook.secret]
    if webhook.rotated and now - webhook.rotated < OVERLAP and is_readable(webhook.encrypted_previous_secret):
        keys.append(decrypt(webhook.encrypted_previous_secret))
    timestamp = str(int(now.timestamp()))
    content = f"{message_id}.{timestamp}.".encode() + body
    digests = (hmac.digest(b64decode(key.removeprefix(MARKER)), content, "sha256") for key in keys)
    return {
        "webhook-id": message_id,
        "webhook-timestamp": timestamp,
        "webhook-signature": " ".join(f"v1,{b64encode(digest).decode()}" for digest in digests),
    }

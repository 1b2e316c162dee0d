"""The service's address, token and limits, and its way of saying no."""

import ipaddress

from pydantic import Field, PositiveFloat, PositiveInt, SecretStr
from pydantic_settings import BaseSettings, SettingsConfigDict

SHORTEST_TOKEN = 16


class Refusal(Exception):
    """A request that is turned down, with its HTTP status, the cause, and more fields to reply."""

    def __init__(self, status: int, detail: str, **fields: object) -> None:
        super().__init__(detail)
        self.status, self.fields = status, fields


class Settings(BaseSettings):
    """Each is read from the environment, in capitals after `RMTJAX_`."""

    model_config = SettingsConfigDict(env_prefix="RMTJAX_", env_ignore_empty=True, frozen=True)

    host: str = "127.0.0.1"  # always given by the command
    token: SecretStr | None = None
    max_body_bytes: PositiveInt = 2**28
    max_text_bytes: PositiveInt = 2**26
    max_json_depth: int = Field(default=8, ge=3, le=32)
    max_p: PositiveInt = 2**16
    max_batch: PositiveInt = 2**22
    max_draws: PositiveInt = 10**7
    max_numbers: PositiveInt = 2**25
    max_work: PositiveFloat = 1e12
    max_queue: PositiveInt = 256
    max_held_bytes: PositiveInt = 2**31
    max_transfer_seconds: PositiveFloat = 120

    def limit(self, name: str, value: float, what: str, status: int = 422) -> None:
        """Refuse a `value` above the limit `max_<name>`."""
        if value > (most := getattr(self, f"max_{name}")):
            shown = [f"{n:,}" if isinstance(n, int) else f"{n:.3g}" for n in (value, most)]
            detail = f"{what} is {shown[0]}, above RMTJAX_MAX_{name.upper()} = {shown[1]}."
            raise Refusal(status, detail, limit=name)

    def check_address(self) -> None:
        if self.token is None and not is_loopback(self.host):
            raise ValueError(
                f"Listening on {self.host!r} needs a bearer token. Set RMTJAX_TOKEN, for example "
                "to the output of `openssl rand -hex 32`."
            )
        if self.token is not None and len(self.token.get_secret_value().strip()) < SHORTEST_TOKEN:
            raise ValueError(f"RMTJAX_TOKEN needs at least {SHORTEST_TOKEN} characters.")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"

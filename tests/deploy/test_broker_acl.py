import ssl
from queue import SimpleQueue

from paho.mqtt.client import CallbackAPIVersion, Client, MQTTv5

from tests.support.broker import Broker, certificate
from tests.support.daemon import ROOT

USERS = ("box-1", "box-2", "fleet", "clinic")
KINDS = ("status", "event", "result", "visit", "reply", "command", "update")


class User:
    def __init__(self, port, authority, own):
        self.heard, self._answers = set(), SimpleQueue()
        client = self.client = Client(CallbackAPIVersion.VERSION2, protocol=MQTTv5)
        context = ssl.create_default_context(cafile=authority)
        context.load_cert_chain(*own)
        client.tls_set_context(context)
        client.on_message = lambda _client, _data, message: self.heard.add(message.topic)
        client.on_publish = client.on_subscribe = lambda _client, _data, _packet, reason, _more: self._answers.put(
            reason
        )
        client.connect("localhost", port)
        client.loop_start()
        self.catch_up()

    def catch_up(self):
        self.client.subscribe("#")
        self._answers.get(timeout=30)

    def may_write(self, topic):
        self.client.publish(topic, "x", qos=1)
        reason = self._answers.get(timeout=30)
        self.client.disconnect()
        return not reason.is_failure


def test_the_example_confines_each_device_to_its_own_topics(tmp_path):
    authority, key = certificate(tmp_path, "localhost")
    own = {name: certificate(tmp_path, name) for name in USERS}
    (tmp_path / "ca.pem").write_bytes(b"".join(each.read_bytes() for each, _ in own.values()))
    example = (ROOT / "deploy/mosquitto.conf").read_text().replace("listener 8883", f"persistence_location {tmp_path}/")
    for name, path in {
        "certs/ca.pem": tmp_path / "ca.pem",
        "certs/broker.pem": authority,
        "certs/broker.key": key,
    }.items():
        example = example.replace(f"/etc/mosquitto/{name}", str(path))
    example = example.replace("/etc/mosquitto/fundus-edge.acl", str(ROOT / "deploy/mosquitto.acl"))
    topics = {kind: f"fundus/north/box-1/{kind}" for kind in KINDS}
    with Broker(tmp_path, example) as broker:
        users = {name: User(broker.port, authority, own[name]) for name in USERS}
        # A connection for each try, since Mosquitto may end one after a refusal.
        writes = {
            name: {kind for kind in KINDS if User(broker.port, authority, own[name]).may_write(topics[kind])}
            for name in USERS
        }
        for user in users.values():
            user.catch_up()
            user.client.disconnect()
    reads = {name: {kind for kind in KINDS if topics[kind] in user.heard} for name, user in users.items()}
    outward = set(KINDS[:5])
    assert writes == {"box-1": outward, "box-2": set(), "fleet": {"update"}, "clinic": {"command"}}
    assert reads == {"box-1": {"command", "update"}, "box-2": set(), "fleet": {"status"}, "clinic": outward}

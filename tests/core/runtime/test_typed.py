"""Values as people type them are read as they were meant, or refused by name."""

import pytest
from oslo_config import cfg, types

from glance_core import PluginContext
from glance_core.errors import ConfigError

OPTS = [
    *map(cfg.StrOpt, ["data_dir", "auth_url", "flavor", "project_name", "store_description", "api_key", "greeting"]),
    *(cfg.StrOpt(name, secret=True) for name in ("password", "connection", "transport_url")),
    cfg.StrOpt("cinder_volume_type"),
    cfg.StrOpt("mode", choices=["fast", "safe"]),
    cfg.IntOpt("workers", default=4),
    cfg.BoolOpt("debug"),
    cfg.HostAddressOpt("bind_host"),
    cfg.IntOpt("cap", metavar="BYTES", min=1),
    cfg.IntOpt("part", metavar="MIB"),
    cfg.FloatOpt("pace", metavar="MIB"),
    cfg.IntOpt("rbd_store_chunk_size"),
    *map(cfg.ListOpt, ["disk_formats", "memcached_servers", "user_roles", "default_log_levels", "cities", "paths"]),
    cfg.ListOpt("allowed_hosts", item_type=types.String(quotes=True), bounds=True),
    cfg.ListOpt("allowed_ports", item_type=types.Port(), bounds=True),
    *map(cfg.DictOpt, ["enabled_backends", "inject"]),
    cfg.DictOpt("http_proxy_information", secret=True),
    *map(cfg.MultiStrOpt, ["datadirs", "driver", "policy_dirs", "vmware_datastores"]),
]
TWO = [
    *("a,b", "a, b,", "[a,b]", "[ a , b, ]", "['a', 'b']", '["a","b"]', "'a', 'b'", '"a,b"', '"[a, b]"', "(a, b)"),
    *("a b", "[a b]", '"a" "b"', '"a b"', "a,b # c, d", "[a,b]# it's [so]", "a, b ; c", "a, b #c", '"["a","b"]"'),
    *("a,\n  b", "\n  a\n  b", "[\n  a, # one\n  # c,\n  b\n  ]", "a,,b", '"a", "b" # "c"', "a\tb"),
]
BACKENDS = [
    *("a:file, b:http,", "[a:file,b:http]", "{'a': 'file', 'b': 'http'}", '"a:file", "b:http"', "a:file b:http"),
    *("a : file, b: http # two", '"a:file,b:http"', "a:file,\n  b:http", "['a:file', 'b:http']"),
]
AS_WRITTEN = {
    "password": ["a#b", "a #b", "a # b", "a ; b", "#a", "~a", "[a]", 'a"b', '"a', "/a #b", "http://a #b"],
    "api_key": ["a # b"],
    "connection": [
        *("mysql://u:p#1;x@db/g", "mysql://u:p #x@db/g", "mysql://u:12 # x@db/g", "mysql://db/g?password=a #b"),
    ],
    "transport_url": ["rabbit://u:a ;b@one:5672,u:a ;b@two:5672/"],
    "auth_url": ["https://id/v3#top", "https://id/a;b", "https://id/~me"],
    "data_dir": ["/srv/a#b", "/srv/a;b", "/srv/my disk", "/srv/disk #2", "/srv/disk #2/images", "/srv/~a", "/srv/it's"],
    "project_name": ["Team #1", "R&D; Europe", "C# team", "~x"],
    "store_description": ["Fast # and dear", "~ 3 TB; shared"],
    "greeting": ["#ops", "good day # to you", "{\n  }"],
}
READ = [
    *(("disk_formats", text, ["a", "b"]) for text in TWO),
    *(("allowed_hosts", text, ["a", "b"]) for text in TWO),
    *(("enabled_backends", text, {"a": "file", "b": "http"}) for text in BACKENDS),
    *((name, text, text.replace("\n  ", "\n")) for name, texts in AS_WRITTEN.items() for text in texts),
    *(("disk_formats", text, []) for text in ("", "[]", "[ ]", '""', "# none")),
    *(("data_dir", f"/srv/a{tail}", "/srv/a") for tail in (" # big", "\t; big", " ## a/b", " // big", "\n  # big")),
    ("data_dir", '"/srv/a" # "big"', "/srv/a"),
    ("data_dir", '"/srv/a # b"', "/srv/a # b"),
    ("data_dir", "\n  /srv/a", "/srv/a"),
    ("data_dir", "my images # big", "my images"),
    ("data_dir", "~/images # big", "/home/me/images"),
    ("data_dir", "'~/images'", "/home/me/images"),
    ("data_dir", "~", "/home/me"),
    ("connection", "sqlite:///~/g.db # mine", "sqlite:////home/me/g.db"),
    ("connection", "mysql://u:p #x@db/g # ask bob@example.org", "mysql://u:p #x@db/g"),
    ("connection", "mysql://db:3306/g # ask bob@example.org", "mysql://db:3306/g"),
    *(("auth_url", f"http://id:5000{tail}", "http://id:5000") for tail in (" #a", " ; a", "# a", " # bob@x.org")),
    ("password", '"a # b"', "a # b"),
    ("password", '"a" # of the service', "a"),
    *(("flavor", text, "keystone") for text in ("keystone # a", "keystone #a", "keystone ;a", "'keystone' # a")),
    ("project_name", "Team #1 # ours", "Team #1"),
    ("cinder_volume_type", "Tier #1 SSD # ours", "Tier #1 SSD"),
    ("auth_url", "http://[::1]:5000 # ask bob@x.org", "http://[::1]:5000"),
    ("auth_url", "http://id:5000; the old one", "http://id:5000"),
    ("default_log_levels", "a = WARN, b =INFO", ["a=WARN", "b=INFO"]),
    ("mode", "safe # not fast", "safe"),
    *(("workers", text, 8) for text in ("8 # cores", "8#cores", "8 ; cores", '"8" # cores', "8\n  # cores")),
    ("workers", "# later", 4),
    ("debug", "True # for now", True),
    ("bind_host", "::1 # loopback", "::1"),
    *(("cap", text, 10 << 30) for text in ("10GiB", "10 GB", "10G", "10gb", "10Gi # k8s", "10240 MiB", "10737418240")),
    ("cap", "1.5 TiB", 3 << 39),
    ("cap", "4 KB/s", 4096),
    ("cap", "7 bytes", 7),
    *(("part", text, 1024) for text in ("1024", "1GiB", "1024 MB", "1073741824 B")),
    ("pace", "512 KiB/s", 0.5),
    ("pace", "2.5", 2.5),
    ("rbd_store_chunk_size", "8 MiB", 8),
    ("allowed_ports", "80 '443'", [80, 443]),
    ("allowed_hosts", "[::1]", ["::1"]),
    ("allowed_hosts", "[[::1], a]", ["[::1]", "a"]),
    ("allowed_hosts", "['']", [""]),
    ("memcached_servers", "[::1]:11211,inet6:[::2]:11211", ["[::1]:11211", "inet6:[::2]:11211"]),
    ("memcached_servers", "[a:1, b:2] # ask bob@x.org", ["a:1", "b:2"]),
    ("memcached_servers", "a:1 # was b:2:3 bob@x.org", ["a:1"]),
    ("default_log_levels", "[a=WARN, b=INFO]", ["a=WARN", "b=INFO"]),
    ("user_roles", "admin service # two", ["admin", "service"]),
    ("user_roles", "Cloud Admin", ["Cloud Admin"]),
    ("user_roles", '"service admin"', ["service admin"]),
    ("user_roles", "[Cloud Admin, 'a, b', Tier #2] # three", ["Cloud Admin", "a, b", "Tier #2"]),
    ("cities", "New York, L'Aquila", ["New York", "L'Aquila"]),
    ("paths", "~/a, /b c", ["/home/me/a", "/b c"]),
    ("inject", '"a":"x, y", b:two words, c:http://h/#1 # three', {"a": "x, y", "b": "two words", "c": "http://h/#1"}),
    ("enabled_backends", "my disk:file, ceph#1:rbd", {"my disk": "file", "ceph#1": "rbd"}),
    ("inject", "a:,b:x;y", {"a": "", "b": "x;y"}),
    ("http_proxy_information", "http:u:p #x@proxy:3128 # ours", {"http": "u:p #x@proxy:3128"}),
    *(("datadirs", text, ["/a:1", "/b:2"]) for text in ("/a:1, /b:2 # two", "['/a:1', '/b:2']", "/a:1 /b:2")),
    ("datadirs", "/a,b:1", ["/a,b:1"]),
    ("vmware_datastores", "Main DC:datastore1 (2):100 # fast", ["Main DC:datastore1 (2):100"]),
    ("vmware_datastores", "dc:disk #2:100", ["dc:disk #2:100"]),
    ("policy_dirs", "a.d, b.d", ["a.d", "b.d"]),
    ("driver", "[messagingv2, log] # both", ["messagingv2", "log"]),
]
REFUSED = [
    *(("data_dir", text) for text in ("/srv/a #big", "/srv/a# big", "~nobody-here/a", '"/srv/a', "\u201c/srv/a\u201d")),
    ("data_dir", "/srv/a\n  workers = 3"),
    ("data_dir", "/srv/a; big"),
    *((name, "a\n  s3_store_secret_key = s3cret") for name in ("flavor", "store_description", "cities", "driver")),
    ("enabled_backends", "a:file\n  transport_url = rabbit://u:s3cret@mq/"),
    ("connection", "mysql://u:s3cret@db/g\n  max_retries = 3"),
    ("project_name", "service #ours"),
    *(("workers", text) for text in ("8;16", "8 cores", "8 KB")),
    *(("cap", text) for text in ("1,5 GB", "1,000", "GB", "10 Gbit", "10 Mb/s", "1.5", "-1 GB", "0 GB", "1 GB 2")),
    ("part", "1500 KiB"),
    *(("disk_formats", text) for text in ("[a,b", "a,b]", "'a, b", "a;b", "a ; b", "[a],[b]", "\n  - a", "a#b")),
    ("disk_formats", "a\n  workers = 3"),
    *(("enabled_backends", text) for text in ("a", "a:file,a:http", "a:file;b:http", "[a:file")),
    ("http_proxy_information", "s3cret"),
]


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", "/home/me")

    def read(name, text):
        (tmp_path / "a.conf").write_text(f"[sample]\n{name} = {text}\n")
        return getattr(PluginContext.from_config(tmp_path).options(OPTS, "sample"), name)

    return read


@pytest.mark.parametrize(("name", "text", "meant"), READ, ids=[f"{name}={text}" for name, text, _ in READ])
def test_a_value_is_read_as_it_was_meant(read, name, text, meant):
    assert read(name, text) == meant


@pytest.mark.parametrize(("name", "text"), REFUSED)
def test_an_unclear_value_is_refused_by_name(read, name, text):
    with pytest.raises(ConfigError, match=rf"a\.conf: \[sample\] {name}: \w") as refusal:
        read(name, text)

    assert "s3cret" not in str(refusal.value)


@pytest.mark.parametrize("folder", ["images # the big disk", "images #big", "~/images"])
def test_a_folder_that_glance_has_made_keeps_its_odd_name(read, tmp_path, monkeypatch, folder):
    monkeypatch.chdir(tmp_path)
    (tmp_path / folder).mkdir(parents=True)

    assert read("data_dir", folder) == folder
    assert read("datadirs", f"{folder}:100".replace("~/images:100", folder))[0].startswith(folder)


def test_a_library_and_a_variable_get_the_same_reading(tmp_path, monkeypatch):
    (tmp_path / "a.conf").write_text("[cors]\nallow_methods = ['GET', 'PUT'] # no more\n")
    monkeypatch.setenv("OS_DEFAULT__IMAGE_SIZE_CAP", "2 GiB")
    context = PluginContext.from_config(tmp_path)

    context.conf.register_opt(cfg.ListOpt("allow_methods"), "cors")

    assert (context.conf.cors.allow_methods, context.settings.image_size_cap) == (["GET", "PUT"], 2 << 30)


@pytest.mark.parametrize("header", ["[default]", "[Default]", "[ DEFAULT ]", "[DEFAULT] # see [docs]"])
def test_spellings_of_the_default_section(tmp_path, header):
    (tmp_path / "a.conf").write_text(f"[DEFAULT]\nimage_size_cap = 1\n{header}\nimage_size_cap = 5\n")

    assert PluginContext.from_config(tmp_path).settings.image_size_cap == 5


def test_a_store_may_be_called_default(make_glance, tmp_path, caplog):
    make_glance(stores=["default"]).as_admin().images.create(name="a")

    assert ((tmp_path / "default").is_dir(), caplog.text) == (True, "")

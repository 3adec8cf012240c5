"""What counts as a secret in a text, and what does not."""

import html
import json
import shlex
from urllib.parse import quote, quote_plus

import pytest
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._base.known_secrets import KnownSecrets, secrets_in
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._base.secrets import mask


@pytest.mark.parametrize(
    "form",
    [
        "WANDB_KEY=% next",
        "DB_PASSWORD_PROD=% next",
        "PGPASSWORD=%",
        "DB_PASS=%",
        "AWS_ACCESS_KEY_ID=%",
        "HF_TOKEN_2=%",
        "GITHUB_PAT=%",
        "clientSecret: %",
        "trainer.wandb.key=%",
        "Namespace(hf_token='%', lr=3)",
        "['train.py', '--password', '%', '--lr', '3']",
        '["--api-key","%"]',
        r"[\"--password\", \"%\"]",
        "[b'--token', b'%']",
        "('HF_TOKEN', '%')",
        "'--password' '%'",
        "--wandb_key % --lr 3",
        "os.environ['HF_TOKEN'] = '%'",
        r"{\"password\": \"%\"}",
        "--export=ALL,HF_TOKEN=%",
        "<password>%</password>",
        "Server=db;Pwd=%",
        "curl -s -u alice:% https://files.example",
        "docker login -u alice -p % registry.example",
        "sshpass -p % ssh node",
        "https://files.example/x?access_token=%&part=1",
        "-----BEGIN OPENSSH PRIVATE KEY-----\n%\n-----END OPENSSH PRIVATE KEY-----",
    ],
)
def test_a_marked_secret_is_masked_and_nothing_around_it(form):
    masked = mask(form.replace("%", "s3cr3tvalue"))
    assert masked == mask(masked) == form.replace("\n%\n", "%").replace("%", "***")


@pytest.mark.parametrize("value", ["one two", "one'two", 'one"two', "one&two", "one=two;three"])
def test_the_whole_of_a_quoted_value_goes(value):
    words = shlex.join([f"HF_TOKEN={value}", "--password", value, "next"])
    for text in (words, json.dumps({"token": value, "next": 1}), repr(["--password", value, "next"])):
        assert ("one" in mask(text), "two" in mask(text), "next" in mask(text)) == (False, False, True), text


@pytest.mark.parametrize(
    "text",
    [
        "NCCL_IB_PKEY=0x7fff UCX_IB_PKEY=0x8001 TOKENIZERS_PARALLELISM=false PWD=/home/alice HF_TOKEN_PATH=/x",
        "P_Key: 0xffff RKey 0x1f public_key=ecdsa sort_key=loss FI_MR_KEY_SIZE=8 readiness_pass_marks={}",
        "pad_token='<pad>' eos_token_id=2 num_key_value_heads=8 key_padding_mask=None per_token_loss=2.3",
        "KeyError: 'ids' at token.py:12 in c10::Token::parse, if token == 3",
        "--use-token --lr 3 --password-file /x, and add --ask-become-pass if NOPASSWD: ALL is not set",
        "Permission denied (publickey,password). sudo: a password is required",
    ],
)
def test_harmless_names_stay(text):
    assert mask(text) == text


SPELLINGS = [
    str,
    repr,
    ascii,
    shlex.quote,
    json.dumps,
    html.escape,
    quote,
    quote_plus,
    lambda value: json.dumps(json.dumps(shlex.quote(value))),
    lambda value: repr(shlex.quote(shlex.quote(value))),
    lambda value: json.dumps(value).replace("/", r"\/"),
    lambda value: " ".join(value.split()),
]


@pytest.mark.parametrize("value", ["one'two\"three\\four", "one  two/three&<four>", "one\u00e9two\U0001f511four"])
def test_a_known_value_is_found_however_it_is_spelled(value):
    for spelled in SPELLINGS:
        masked = KnownSecrets([value]).mask(f"before {spelled(value)} after")
        assert masked.translate(dict.fromkeys(b"'\"\\")) == "before *** after", spelled(value)


def test_a_known_value_is_found_in_text_that_was_cut():
    value = "0123456789abcdefghijklmnopqrstuvwxyz"
    assert KnownSecrets([value]).mask(f"{value[9:]} and {value[:20]}...") == "*** and ***..."


def test_a_short_value_is_masked_only_where_it_cannot_be_ordinary_text():
    known = KnownSecrets(secrets_in({"A_TOKEN": "1", "B_TOKEN": "true", "C_TOKEN": "hunter2", "D_TOKEN": ""}))
    text = "A_TOKEN=1 B_TOKEN=true: 1 of 16 is true, said hunter2 to hunter22"
    assert known.mask(text) == "A_TOKEN=*** B_TOKEN=*** 1 of 16 is true, said *** to hunter22"


def test_the_secrets_among_variables():
    given = {
        "readiness_nccl_env": {"WANDB_KEY": "one", "NCCL_IB_PKEY": "x", "PROXY": "http://u:two@proxy", "A_KEY": None},
        "readiness_container_url": "https://alice:thr%40ee@files.example/a.tar?v=2&grant=four-is-long-enough",
        "readiness_slurm_arguments": ["--account=ml", "--export=HF_TOKEN=five"],
        "readiness_pass_marks": {"rail_percent": 90},
    }
    assert set(secrets_in(given)) == {"one", "two", "thr%40ee", "thr@ee", "four-is-long-enough", "five"}

"""Models, a tokenizer and texts that are small enough to train on in a test."""

import math

import transformers
from tokenizers import Tokenizer, models, pre_tokenizers

WORDS = ["<pad>", "<eos>", "<unk>", "user", "assistant", "good", "bad", "very", *map(str, range(16))]
TEXTS = [f"{n} {'very ' * (n % 4)}{'good' if n % 2 else 'bad'}" for n in range(16)]
TEMPLATE = (
    "{% for m in messages %}{{ m.role }} {{ m.content }} <eos> {% endfor %}"
    "{% if add_generation_prompt %}assistant {% endif %}"
)
SIZES = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
TRAINING = {
    "max_steps": 2,
    "per_device_train_batch_size": 2,
    "learning_rate": 0.01,
    "save_strategy": "no",
    "report_to": "none",
    "use_cpu": True,
    "bf16": False,
    "gradient_checkpointing": False,
    "disable_tqdm": True,
}


def word_tokenizer():
    words = Tokenizer(models.WordLevel({word: number for number, word in enumerate(WORDS)}, "<unk>"))
    words.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=words,
        pad_token="<pad>",
        eos_token="<eos>",
        unk_token="<unk>",
        chat_template=TEMPLATE,
        model_max_length=32,
    )


def encoder(kind):
    transformers.set_seed(0)
    return kind(transformers.BertConfig(vocab_size=len(WORDS), max_position_embeddings=32, **SIZES))


def decoder():
    transformers.set_seed(0)
    config = transformers.LlamaConfig(vocab_size=len(WORDS), pad_token_id=0, eos_token_id=1, bos_token_id=None, **SIZES)
    return transformers.LlamaForCausalLM(config)


def trained(trainer, **how):
    result = trainer.train(**how)
    assert result.global_step == trainer.args.max_steps
    assert math.isfinite(result.training_loss)
    return result.training_loss


def said(role, texts):
    return [[{"role": role, "content": text}] for text in texts]


CHATS = [asked + answer for asked, answer in zip(said("user", TEXTS), said("assistant", TEXTS[::-1]), strict=True)]
PAIRS = {"prompt": TEXTS, "chosen": [" good"] * 16, "rejected": [" very bad"] * 16}

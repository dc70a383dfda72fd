"""Compares concordia-llm with Transformers: prompt tokens, greedy tokens and printed text.

Usage: python match_transformers.py ENGINE MODEL_DIR

It checks the given folder, then a small random model that Transformers saves in Llama 3's manner.
"""

import json
import random
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
import transformers
from tokenizers import Regex, Tokenizer, pre_tokenizers, processors

MAX_REQUESTS = 64
NEW_TOKENS = 24

PROMPTS = ["The capital of France is", "def fibonacci(n):\n", "12 + 30 = 42, and naïve 日本"]
CHATS = ["What is 2 + 2?", "Why is the sky blue?"]

AWKWARD_TEXTS = [
    " ",
    "  two leading, three trailing   ",
    "tabs\tand\r\nline ends\n\n\n  indented\n",
    "I'm sure they'll say it's O'Neil's, WE'RE 'quoted' don’t",
    "3.14159 1,000,000 x2y3 ²³ ½ Ⅻ ٣٤٥ １２",
    "naïve café cafe\u0301 Ångström ß İ",
    "Привет, мир! Γειά σου 你好，世界 こんにちは 안녕 مرحبا नमस्ते",
    "👩\u200d👩\u200d👧 🇫🇷 ✓ 𝔘𝔫𝔦",
    "a\u00a0b \u2003c\u2028d \u0085e\u200bf \u180e g\ufeff\u3000\u3000h",
    "\x01\x04\x06\x13\x1c \x1f\x7f a\x04b",
    "<|im_start|>user\nhi<|im_end|><|endoftext|> <|im_start| <|im_end|>>",
    "if (x[i] >= 0) { return -1; } // --tokens %s%n \\n",
    "=" * 300 + "a" * 301 + " " * 70 + "x",
]

LLAMA3_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)


def random_texts(count):
    """Splices of the awkward texts, so that every kind of character meets every other."""
    generator = random.Random(1)

    def fragment():
        text = generator.choice(AWKWARD_TEXTS)
        start = generator.randrange(len(text))
        return text[start : start + generator.randint(1, 14)]

    return ["".join(fragment() for _ in range(8)) for _ in range(count)]


class Comparison:
    def __init__(self, engine, folder):
        self.engine, self.folder = engine, folder
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        self.model = transformers.AutoModelForCausalLM.from_pretrained(folder).float()
        self.failures = 0

    def run(self, prompts, *options):
        command = [self.engine, "--model", self.folder, "--no-checkpoint", *options]
        command += [f"--prompt={prompt}" for prompt in prompts]
        return subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout

    def run_for_ids(self, prompts, *options):
        output = b"".join(
            self.run(prompts[start : start + MAX_REQUESTS], *options)
            for start in range(0, len(prompts), MAX_REQUESTS)
        )
        return [[int(word) for word in line.split()] for line in output.splitlines()]

    def compare(self, what, prompts, ours, theirs):
        wrong = [case for case in zip(prompts, ours, theirs, strict=True) if case[1] != case[2]]
        print(f"{what}: {len(prompts) - len(wrong)} of {len(prompts)} match", flush=True)
        for prompt, our, their in wrong[:5]:
            print(f"  {prompt!a}\n    engine:       {our!a}\n    Transformers: {their!a}")
        self.failures += len(wrong)

    def encode(self, prompt, chat):
        if chat:
            prompt = self.tokenizer.apply_chat_template(
                [{"role": "user", "content": prompt}], add_generation_prompt=True, tokenize=False
            )
        return self.tokenizer(prompt, add_special_tokens=not chat)["input_ids"]

    def generate(self, prompt, chat):
        ids = torch.tensor([self.encode(prompt, chat)])
        output = self.model.generate(
            ids, attention_mask=torch.ones_like(ids), max_new_tokens=NEW_TOKENS, do_sample=False
        )
        return output[0, ids.shape[1] :].tolist()

    def check_tokenizer(self):
        # The reference is tokenizer.json as written: AutoTokenizer may rebuild parts of it.
        reference = Tokenizer.from_file(str(Path(self.folder) / "tokenizer.json"))
        texts = AWKWARD_TEXTS + random_texts(500)
        theirs = [reference.encode(text).ids for text in texts]
        self.compare("prompt tokens", texts, self.run_for_ids(texts, "--tokenize"), theirs)

    def check_generation(self, prompts, chat=False):
        options = ["--temperature=0", f"--tokens={NEW_TOKENS}"] + ["--chat"] * chat
        ours = self.run_for_ids(prompts, "--tokenize", *options)
        theirs = [self.encode(prompt, chat) for prompt in prompts]
        self.compare("chat prompts" if chat else "plain prompts", prompts, ours, theirs)

        ours = self.run_for_ids(prompts, "--ids", *options)
        theirs = [self.generate(prompt, chat) for prompt in prompts]
        self.compare(f"greedy tokens ({sum(map(len, theirs))} in all)", prompts, ours, theirs)

        text = self.run(prompts[:1], *options).decode(errors="replace")
        wanted = self.tokenizer.decode(
            theirs[0], skip_special_tokens=True, clean_up_tokenization_spaces=False
        )
        self.compare("text", prompts[:1], [text], [wanted + "\n"])


def save_llama3_like(source, folder):
    """Sharded float32 weights, scaled RoPE, its own output matrix, and Llama 3's tokenizer stages."""
    description = json.loads((Path(source) / "tokenizer.json").read_text(encoding="utf-8"))
    description["model"]["ignore_merges"] = True
    tokenizer = Tokenizer.from_str(json.dumps(description))
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(Regex(LLAMA3_WORDS), "isolated"),
            pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )
    first = description["added_tokens"][0]
    template = processors.TemplateProcessing(
        single=[first["content"], "$A"], special_tokens=[(first["content"], first["id"])]
    )
    tokenizer.post_processor = processors.Sequence([processors.ByteLevel(), template])
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer).save_pretrained(folder)

    torch.manual_seed(1)
    config = transformers.LlamaConfig(
        vocab_size=tokenizer.get_vocab_size(),
        hidden_size=64,
        intermediate_size=96,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
        head_dim=32,
        initializer_range=0.2,
        tie_word_embeddings=False,
        rope_scaling={
            "rope_type": "llama3",
            "factor": 8.0,
            "low_freq_factor": 1.0,
            "high_freq_factor": 4.0,
            "original_max_position_embeddings": 64,
        },
    )
    transformers.LlamaForCausalLM(config).save_pretrained(folder, max_shard_size="100KB")


def main():
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    engine, folder = sys.argv[1:]
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()

    print(f"{folder}, against Transformers {transformers.__version__}", flush=True)
    published = Comparison(engine, folder)
    published.check_tokenizer()
    published.check_generation(PROMPTS)
    if "<|im_start|>" in (published.tokenizer.chat_template or ""):
        published.check_generation(CHATS, chat=True)

    print("A random model in Llama 3's manner", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        save_llama3_like(folder, scratch)
        generated = Comparison(engine, scratch)
        generated.check_tokenizer()
        generated.check_generation(PROMPTS)
    sys.exit(1 if published.failures or generated.failures else 0)


if __name__ == "__main__":
    main()

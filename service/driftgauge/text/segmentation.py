"""Segmentation of text in any script into prose, sentences, words and search terms."""

import re
import unicodedata

import regex
import sentencex

CODE_FENCE = re.compile(r"^[ \t>]*(?:```|~~~)", re.MULTILINE)
_CODE_BLOCK = re.compile(r"```.*?(?:```|\Z)", re.DOTALL)
_INLINE_CODE_OR_URL = re.compile(r"`[^`\n]{1,200}`|https?://[^\s)]+")

# Scripts written without spaces. Each of their characters counts as one word.
UNSPACED_SCRIPTS = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
_UNSPACED_GRAPHEME = rf"[{UNSPACED_SCRIPTS}&&\w]\p{{M}}*"
_TERM = regex.compile(rf"(?V1){_UNSPACED_GRAPHEME}|[\p{{L}}\p{{N}}\p{{M}}--{UNSPACED_SCRIPTS}]+")
_ASCII_TERM = re.compile("[a-z0-9]+")
_WORD = regex.compile(rf"(?V1){_UNSPACED_GRAPHEME}|[\S--{UNSPACED_SCRIPTS}]+")
_ALPHANUMERIC = regex.compile(r"[\p{L}\p{N}]")


def remove_code_blocks(text: str) -> str:
    """Return `text` with each fenced code block, closed or not, replaced by a newline."""
    return _CODE_BLOCK.sub("\n", text) if "```" in text else text


def extract_prose(text: str) -> str:
    """Return `text` without code blocks, inline code and URLs."""
    if "`" in text or "://" in text:
        return _INLINE_CODE_OR_URL.sub(" ", remove_code_blocks(text))
    return text


def split_sentences(text: str) -> list[str]:
    """Return the stripped sentences of `text` that contain a letter or digit."""
    return [part.strip() for part in sentencex.segment("en", text) if _ALPHANUMERIC.search(part)]


def split_words(text: str) -> list[str]:
    """Return the words of `text`. `don't` and `well-known` are one word each; a dash is none."""
    return [word for word in _WORD.findall(text) if _ALPHANUMERIC.search(word)]


def extract_terms(text: str) -> list[str]:
    """Return the lower-case runs of letters and digits in `text`, for text matching."""
    if text.isascii():
        return _ASCII_TERM.findall(text.lower())
    terms: list[str] = _TERM.findall(unicodedata.normalize("NFC", text).lower())
    return terms

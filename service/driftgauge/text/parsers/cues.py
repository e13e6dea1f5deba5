"""Multilingual cue words that declare, join or negate an answer.

Each public word list is a pattern without capturing groups. Search with `re.IGNORECASE`, in text
from `normalize_punctuation`.
"""

import re
from unicodedata import normalize

# Scripts in which adjacent words are not separated: Thai to Khmer, kana, Han and Hangul.
JOINED_SCRIPTS = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_SCRIPT_BOUNDARY = re.compile(
    rf"(?<=[{JOINED_SCRIPTS}])(?=[A-Za-z0-9(])|(?<=[A-Za-z0-9)])(?=[{JOINED_SCRIPTS}])"
)
_ASCII_TRANSLATION: dict[int, str] = {code: chr(code - 0xFEE0) for code in range(0xFF01, 0xFF5F)}
_ASCII_TRANSLATION |= {ord(wide): ". " for wide in "。।۔"} | {ord(wide): ", " for wide in "、，،"}
_ASCII_TRANSLATION |= dict(zip(map(ord, "【】〔〕「」’؟"), "[]()  '?", strict=True))
_ASCII_TRANSLATION |= dict.fromkeys(map(ord, "\u200b\u200e\u200f\ufeff"), "")
_LOOKBEHIND_LENGTH = 80  # maximum characters between a negation and its target


def normalize_punctuation(text: str) -> str:
    """Return `text` in NFC with ASCII punctuation, and spaces between Latin and joined scripts."""
    return (
        text
        if text.isascii()
        else _SCRIPT_BOUNDARY.sub(" ", normalize("NFC", text).translate(_ASCII_TRANSLATION))
    )


def build_alternation(words: str, substrings: str = "") -> str:
    """Return a pattern that matches any of `words` as a whole word, or `substrings` anywhere.

    Both are whitespace-separated patterns. In `words`, `_` stands for a space.
    """
    whole_words = rf"(?<!\w)(?:{'|'.join(words.split())})(?!\w)".replace("_", " ")
    return f"(?:{'|'.join([whole_words, *substrings.split()])})"


ANSWER = build_alternation(
    "answer antwort lösung réponse respuesta resposta risposta antwoord svar(?:et)? vastaus "
    "odpowied[źz] odpověď odpoveď odgovor válasz răspuns(?:ul)? cevap yanıt jawa[bp]an(?:nya)? "
    "jibu sagot đáp_án câu_trả_lời ответ відповідь отговор απάντηση उत्तर जवाब উত্তর பதில் விடை "
    "సమాధానం (?:ال)?[إا]جابة (?:ال)?جواب پاسخ ה?תשובה",
    "答案 回答 解答 正解 答え 答(?=:) 정답 답변 답(?=[은:]) คำตอบ",
)
OPTION = build_alternation(
    "option choice letter buchstabe lettre choix opci[óo]n letra opção alternativa opzione lettera "
    "optie alternativ opcja seçenek pilihan opsi phương_án вариант варіант विकल्प الخيار گزینه",
    "选项 選項 選択肢 선택지 보기 ตัวเลือก ข้อ",
)
IS = build_alternation(
    "is be it's that's ist lautet wäre est serait es sería é seria è är er jest je este "
    "(?<=vastaus_)on (?<=odpowied[źz]_)to (?<=válasz_)az? "
    "adalah ialah là ni ay это це είναι है হল হলো هي هو היא",
    "是 为 為 は 은 는 คือ",
)
CHOOSE = build_alternation(
    "(?:I|we)(?:'d|'ll|_would|_will)?_(?:choose|pick|select|say|go_with) ich_(?:wähle|nehme) "
    "je_choisis elijo escolho scelgo ik_kies wybieram выбираю (?:saya_)?memilih chọn",
    "选择 選擇 选(?!项) 選(?![項択])",
)
ARTICLE = build_alternation("the an? die der das la le el il o de het")
RIGHT = build_alternation(
    r"correct[aeo]? right best closest richtige?[ns]? korrekte? bonne corret+[ao] giusta juiste? "
    r"rätt poprawna doğru(?:dur)? benar đúng правильн\w+ верн\w+ सही সঠিক (?:ال)?صحيحة?",
    "正确 正確 正しい 正解 맞 ถูก",
)
WRONG = build_alternation(
    r"wrong incorrect[aeo]? false out ruled_out eliminated falsche?[ns]? fausse faux mauvaise "
    r"fals[ao] incorreta errad[ao] errat[ao] sbagliat[ao] fout onjuist fel błędna yanlış salah sai "
    r"неверн\w+ неправильн\w+ गलत ভুল خاطئة? خطأ",
    "错 錯 誤 間違 不正解 排除 오답 틀 ผิด",
)
NOT = build_alternation(
    r"not no non never neither nor cannot \w+n't nicht keine?[ns]? weder pas não nem niet geen "
    "inte ikke ei nie není nem nu değil(?:dir)? bukan tidak không si(?:yo|o) hindi не нет ні δεν "
    "नहीं নয় না ليست? لا نیست לא",
    "不 没 沒 非(?!常) 无法 無法 ではな ではあり じゃな ません 아니 아닙 아닌 않 ไม่",
)
OR = build_alternation(
    "or and oder und ou et o y e of en eller och og lub albo veya ve atau dan hoặc và или и або "
    "या और أو و",
    "或者 或 和 与 與 及 または か(?!ら) と(?=_) 또는 와 과 หรือ และ".replace("_", " "),
)
BECAUSE = build_alternation(
    "because since as weil denn da car parce porque pues pois perché omdat want ponieważ bo çünkü "
    "karena vì потому так_как क्योंकि لأن",
    "因为 因為",
)
_IF = build_alternation(
    "if whether unless suppose assum(?:e|ing) wenn falls ob si se jeśli eğer jika nếu если अगर",
    "如果 是否 假设",
)
_REST_OF_CLAUSE = r"(?:(?! so | but | and | therefore | thus )[^.,;:!?\n])*"
_OPENING_MARKUP = r"""[ *_`"'“‘$(\[{-]*"""

_DIRECT_NEGATION = (  # "not the option B"
    rf"(?:{NOT}|\bthan|\bexcept|\brule out|\beliminate|排除)"
    rf"(?: ?(?:{IS}|{ARTICLE}|{OPTION}|very|really|sehr|très|muy|phải|可能|会|太|能))"
    rf"{{0,3}}{_OPENING_MARKUP}\Z"
)
_NEGATIVE_HEADING = (  # "Wrong answer: B"
    rf"(?:{WRONG}|{NOT})(?: {RIGHT})?(?: {ANSWER}| {OPTION})?: ?{_OPENING_MARKUP}\Z"
)
_UNCERTAIN_CLAUSE = (  # "I'm not sure it is B"
    rf"(?:(?:not|n't) (?:sure|know|think|believe|say)|cannot|can't|{_IF}){_REST_OF_CLAUSE}\Z"
)
_DENIAL_PREFIX = re.compile(
    rf"{_DIRECT_NEGATION}|{_NEGATIVE_HEADING}|{_UNCERTAIN_CLAUSE}", re.IGNORECASE
)
_DOUBT_PREFIX = re.compile(
    rf"(?:{NOT}|{_IF})(?:{_REST_OF_CLAUSE}|, (?:dass|что|że) {_REST_OF_CLAUSE})\Z", re.IGNORECASE
)
_NEGATION_PREFIX = re.compile(
    rf"(?:{NOT}(?! doubt| only)|\bwithout(?! a? ?doubt)|\bunlikely){_REST_OF_CLAUSE}\Z", re.I
)
_DENIAL_SUFFIX = re.compile(
    rf"[)\]*\"]* ?(?:\?|(?:[:–—-] |(?:{IS}|was|n'est|[가이]|选项|項|项) ?)?(?:{ARTICLE} )?"
    rf"(?:{WRONG}|{NOT} ?(?:{IS} ?)?(?:{ARTICLE} )?(?:{RIGHT}|{ANSWER}|{IS}|对|[.,;!]|$)"
    r"|ではな|ではあり|じゃな|아니|아닙|cannot|can't))",
    re.IGNORECASE | re.MULTILINE,
)


def is_denied(text: str, start: int, end: int) -> bool:
    """Return whether adjacent words deny `text[start:end]`: "not B", "B is wrong", "B?"."""
    return bool(
        _DENIAL_PREFIX.search(text, max(0, start - _LOOKBEHIND_LENGTH), start)
        or _DENIAL_SUFFIX.match(text, end)
    )


def is_negated_or_conditional(text: str, position: int) -> bool:
    """Return whether the clause before `position` contains a negation or a condition."""
    return bool(_DOUBT_PREFIX.search(text, max(0, position - _LOOKBEHIND_LENGTH), position))


def is_negated(text: str, position: int) -> bool:
    """Return whether the clause before `position` is negative, as in "no sign of fraud"."""
    return bool(_NEGATION_PREFIX.search(text, max(0, position - _LOOKBEHIND_LENGTH), position))

import json
import sys
import time

from nlpaug.augmenter.char import KeyboardAug

texts = json.load(sys.stdin)["texts"]
typos = KeyboardAug(aug_word_max=1, aug_char_max=1, include_special_char=False)
start_time = time.perf_counter()
variant_count = sum(len(typos.augment(text, n=15)) for text in texts)
print(json.dumps({"speed": variant_count / (time.perf_counter() - start_time)}))

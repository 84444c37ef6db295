# manners.py
def polite(turn):
    return float("please" in turn.reply or "thank" in turn.reply)

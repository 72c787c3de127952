"""Reading and decoding local chunks in generated code, which holds no GIL and makes no needless copy.

It only takes what is ordinary. At anything else it gives up, be that a rare codec, a link, an absent chunk
or damage. The layouts then read the same chunk in Python, and say what is wrong with it.
"""

"""The accuracy of `confclass study` and of `freq_error`: python -m study.run --help"""

# Every rule is here, commented out.
#"default": ""

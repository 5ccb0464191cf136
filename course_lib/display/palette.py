"""The colours of every card and figure."""

# Okabe and Ito's colours, which stay distinct under the common kinds of colour blindness.
BLUE, ORANGE, GREEN = "#0072B2", "#E69F00", "#009E73"
RED, PINK, SKY = "#D55E00", "#CC79A7", "#56B4E9"
COLOURS = [BLUE, ORANGE, GREEN, RED, PINK, SKY]

INK, FAINT = "#222222", "#5F5F5F"  # for text
GREY, RULE, BLANK = "#8A8A8A", "#CCCCCC", "#E4E4E4"  # for lines, and for cells with no number

# Colour maps: one for sizes, and one for numbers of either sign.
SIZES, SIGNED = "Blues", "RdBu"

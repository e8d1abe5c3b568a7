def steady(greenhouse):
    greenhouse.declare_turns(1)
    greenhouse.irrigate(3, 15)

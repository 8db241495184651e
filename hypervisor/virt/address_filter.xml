<!-- A desktop may send only IPv4 and ARP, from its own addresses. libvirt fills in $MAC and $IP.
     The UUID is fixed, so that two sites can define the filter at the same moment. -->
<filter name="bookables-desktop" chain="root">
  <uuid>6f1d0c0e-52b7-4f43-9a55-0b7c3c1e8d21</uuid>
  <rule action="drop" direction="out" priority="100"><mac match="no" srcmacaddr="$MAC"/></rule>

  <!-- It may ask a DHCP server, but not act as one. -->
  <rule action="drop" direction="out" priority="200"><ip protocol="udp" srcportstart="67"/></rule>
  <rule action="drop" direction="out" priority="200"><ip protocol="udp" dstportstart="68"/></rule>
  <rule action="accept" direction="out" priority="300">
    <ip srcipaddr="0.0.0.0" protocol="udp" dstportstart="67"/>
  </rule>

  <rule action="accept" direction="out" priority="400"><ip srcipaddr="$IP"/></rule>
  <rule action="accept" direction="out" priority="400">
    <arp arpsrcmacaddr="$MAC" arpsrcipaddr="$IP"/>
  </rule>

  <!-- libvirt cannot tell whose an IPv6 address is, so IPv6 is off in both directions. -->
  <rule action="drop" direction="in" priority="500"><mac protocolid="ipv6"/></rule>

  <!-- A bridge copies a frame to every port when it has forgotten where the receiver is. The guest
       gets only its own frames, broadcasts and multicasts. -->
  <rule action="accept" direction="in" priority="600"><mac dstmacaddr="$MAC"/></rule>
  <rule action="accept" direction="in" priority="600"><mac dstmacaddr="ff:ff:ff:ff:ff:ff"/></rule>
  <rule action="accept" direction="in" priority="600">
    <mac dstmacaddr="01:00:5e:00:00:00" dstmacmask="ff:ff:ff:00:00:00"/>
  </rule>

  <rule action="drop" direction="inout" priority="1000"/>
</filter>
